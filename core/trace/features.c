#include "core/trace/features.h"

#include "core/base/alloc.h"

// Those that bear on compute work.
static const uf_feature_info features[] = {
    {49, 12, "Vulkan11Features"},
    {51, 47, "Vulkan12Features"},
    {53, 15, "Vulkan13Features"},
    {55, 21, "Vulkan14Features"},
    {1000059000, 55, "Features2"},
    {1000068001, 1, "PipelineRobustnessFeatures"},
    {1000082000, 2, "ShaderFloat16Int8Features"},
    {1000083000, 4, "16BitStorageFeatures"},
    {1000120000, 2, "VariablePointersFeatures"},
    {1000141000, 3, "ShaderBfloat16FeaturesKHR"},
    {1000154000, 1, "ShaderSMBuiltinsFeaturesNV"},
    {1000161001, 20, "DescriptorIndexingFeatures"},
    {1000172000, 1, "CooperativeMatrixConversionFeaturesQCOM"},
    {1000175000, 1, "ShaderSubgroupExtendedTypesFeatures"},
    {1000177000, 3, "8BitStorageFeatures"},
    {1000180000, 2, "ShaderAtomicInt64Features"},
    {1000207000, 1, "TimelineSemaphoreFeatures"},
    {1000211000, 3, "VulkanMemoryModelFeatures"},
    {1000221000, 1, "ScalarBlockLayoutFeatures"},
    {1000225002, 2, "SubgroupSizeControlFeatures"},
    {1000234000, 2, "ShaderImageAtomicInt64FeaturesEXT"},
    {1000238000, 1, "MemoryPriorityFeaturesEXT"},
    {1000249000, 2, "CooperativeMatrixFeaturesNV"},
    {1000253000, 1, "UniformBufferStandardLayoutFeatures"},
    {1000257000, 3, "BufferDeviceAddressFeatures"},
    {1000260000, 12, "ShaderAtomicFloatFeaturesEXT"},
    {1000261000, 1, "HostQueryResetFeatures"},
    {1000269000, 1, "PipelineExecutablePropertiesFeaturesKHR"},
    {1000273000, 12, "ShaderAtomicFloat2FeaturesEXT"},
    {1000280000, 1, "ShaderIntegerDotProductFeatures"},
    {1000286000, 3, "Robustness2FeaturesKHR"},
    {1000314007, 1, "Synchronization2Features"},
    {1000323000, 1, "ShaderSubgroupUniformControlFlowFeaturesKHR"},
    {1000325000, 1, "ZeroInitializeWorkgroupMemoryFeatures"},
    {1000336000, 4, "WorkgroupMemoryExplicitLayoutFeaturesKHR"},
    {1000341000, 2, "FaultFeaturesEXT"},
    {1000413000, 1, "Maintenance4Features"},
    {1000416000, 2, "ShaderSubgroupRotateFeatures"},
    {1000434000, 1, "ShaderMaximalReconvergenceFeaturesKHR"},
    {1000470000, 1, "Maintenance5Features"},
    {1000491000, 2, "CooperativeVectorFeaturesNV"},
    {1000504000, 1, "InternallySynchronizedQueuesFeaturesKHR"},
    {1000506000, 2, "CooperativeMatrixFeaturesKHR"},
    {1000528000, 1, "ShaderFloatControls2Features"},
    {1000544000, 1, "ShaderExpectAssumeFeatures"},
    {1000545000, 1, "Maintenance6Features"},
    {1000567000, 2, "ShaderFloat8FeaturesEXT"},
    {1000593000, 7, "CooperativeMatrix2FeaturesNV"},
    {1000627000, 1, "Shader64BitIndexingFeaturesEXT"},
    {1000672000, 4, "ShaderOCPMicroscalingTypesFeaturesEXT"},
    {1000673000, 4, "ShaderMixedFloatDotProductFeaturesVALVE"},
    {1000689000, 1, "CooperativeMatrixDecodeVectorFeaturesNV"},
};

const uf_feature_info *uf_feature_find(uint32_t structure_type)
{
    for (size_t i = 0; i < UF_COUNT(features); i++)
        if (features[i].structure_type == structure_type)
            return &features[i];
    return NULL;
}

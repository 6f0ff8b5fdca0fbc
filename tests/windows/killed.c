// Starts itself again and again, and kills each child at a seeded moment while it computes. Prints
// how many graphs each had handed to the driver by then.
#include "../ggml/cases.h"

#include <windows.h>

static void compute_for_ever(void)
{
    float values[256];
    rig r = rig_open();
    struct ggml_tensor *x = new_input(&r, "x", GGML_TYPE_F32, 256, r.gpu);
    add_output(&r, ggml_sqr(r.work, x));
    ggml_backend_sched_alloc_graph(r.scheduler, r.graph);
    do {
        fill(&r, x, 1, values);
        ggml_backend_sched_graph_compute_async(r.scheduler, r.graph);
        WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), ".", 1, &(DWORD){0}, NULL);
        ggml_backend_sched_synchronize(r.scheduler);
    } while (true);
}

static DWORD run_and_kill(DWORD milliseconds)
{
    static char dots[1 << 16];
    wchar_t self[MAX_PATH], line[] = L"child";
    HANDLE reading, writing;
    PROCESS_INFORMATION child;
    DWORD first = 0, more = 0;
    GetModuleFileNameW(NULL, self, MAX_PATH);
    CreatePipe(&reading, &writing, &(SECURITY_ATTRIBUTES){sizeof(SECURITY_ATTRIBUTES), NULL, TRUE},
               sizeof dots);
    STARTUPINFOW streams = {
        .cb = sizeof streams, .dwFlags = STARTF_USESTDHANDLES, .hStdOutput = writing};
    if (!CreateProcessW(self, line, NULL, NULL, TRUE, 0, NULL, NULL, &streams, &child))
        exit(1);
    CloseHandle(writing);
    ReadFile(reading, dots, 1, &first, NULL);
    Sleep(milliseconds);
    TerminateProcess(child.hProcess, 1);
    WaitForSingleObject(child.hProcess, INFINITE);
    ReadFile(reading, dots, sizeof dots, &more, NULL);
    return first + more;
}

int main(int argc, char **argv)
{
    rig moments = {.seed = 1};
    if (argc < 2)
        compute_for_ever();
    for (long count = strtol(argv[1], NULL, 10); count > 0; count--)
        printf("%lu\n", run_and_kill((DWORD)(20 + 20 * uniform(&moments))));
    return 0;
}

// Preloaded into llama.cpp's programs by tests that compare what they print.
//
// They print through a queue that a thread of its own empties, and release 9222 exits without
// waiting for that thread, so on a busy machine the last lines are lost. Earlier releases wait, and
// do not export these two functions.
void *llama_log(void) __asm__("_Z15common_log_mainv") __attribute__((weak));
void llama_log_drain(void *log) __asm__("_Z16common_log_pauseP10common_log") __attribute__((weak));

__attribute__((destructor)) static void drain(void)
{
    if (llama_log && llama_log_drain)
        llama_log_drain(llama_log());
}

// Signals, for a process that only stands in for its child.
#ifndef UF_OS_SIGNALS_H
#define UF_OS_SIGNALS_H

// A fork, after which this process holds back the signals that ask a program to stop.
int uf_relay_fork(void);
// Passes them on until the child has ended, which it leaves to be waited for. A signal that went
// to the whole process group has reached the child already, and is not sent twice.
void uf_relay_until_end(int child);

// Ends this process as that signal would, without a core file.
_Noreturn void uf_die_by(int number);

#endif

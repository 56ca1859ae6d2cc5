// Ctrl-C, for a command that has work to save.

#ifndef RONDO_CLI_INTERRUPT_H_
#define RONDO_CLI_INTERRUPT_H_

namespace rondo::cli {

// From here on, SIGINT, SIGTERM and SIGHUP only set Interrupted(). Another one, a second or more
// later, is fatal.
void CatchInterrupts();
bool Interrupted();

}  // namespace rondo::cli

#endif  // RONDO_CLI_INTERRUPT_H_

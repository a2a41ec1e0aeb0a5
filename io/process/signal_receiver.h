#pragma once

#include <cstddef>
#include <string>

namespace stage {

// The far end of a Relay. Without a terminal, ssh carries no signal, and does not end a command
// whose caller has gone. So both travel on standard input.

// Returns the first line of standard input. From then on each byte that arrives is raised as the
// signal of that number, and the end of input as SIGTERM. Children get no input.
std::string receive_signals_on_input(std::size_t max_line_bytes);

// Makes `path` this process's working folder. Returns false if it cannot.
bool change_working_folder(const std::string& path);

}  // namespace stage

"""Handing a command to a process that has already imported everything, while a watcher is running.

1. `supervisor.py` runs in the watcher, and listens on a socket in the store. The first client makes it start the
   *runner*, a child that takes over the socket and ends with the watcher.
2. `client.py` sends the runner the arguments, the current directory, the environment and a description of the
   terminal. If anything is amiss, the program does the work itself.
3. `runner.py` runs the command as the program would, one at a time, and sends back what it printed. The client
   prints or pages that, so a slow reader keeps nobody else waiting.

The runner is a process of its own, so that a slow command takes no time from the watcher's thread for hooks, and
so that it can take on each client's directory and environment. `protocol.py` describes the messages.
"""

"""The certificate and the reference solvers. Nothing here imports an engine or shares a kernel with one."""

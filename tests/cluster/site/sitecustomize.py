"""In the tests' nodes, SIGUSR2 makes a process's next forward pass ask for a petabyte."""

import signal


def _starve(*_):
    import torch

    def allocate(*_):
        hook.remove()
        torch.empty(2**48)

    hook = torch.nn.modules.module.register_module_forward_pre_hook(allocate)


signal.signal(signal.SIGUSR2, _starve)

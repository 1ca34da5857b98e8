import copy

import torch

from gptcourse.runs.kernels import use_cpu_kernels
from solutions.extras.modern import FastGPT


def test_the_quick_kernels_give_the_plain_loss_and_gradients():
    torch.manual_seed(0)
    plain, x = FastGPT(7, 16, 2, 2, 12, token_bias=True), torch.randint(7, (3, 13))
    for weight in plain.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    quick = copy.deepcopy(plain)
    use_cpu_kernels(quick, bf16=True)
    assert quick.blocks[0].sa.attend is not plain.blocks[0].sa.attend
    assert quick.blocks[0].ff1.activation is not plain.blocks[0].ff1.activation

    def results(model):
        loss = model(x[:, :-1], x[:, 1:])[1]
        return loss, torch.autograd.grad(loss, list(model.parameters()))

    torch.testing.assert_close(results(quick), results(plain), atol=1e-5, rtol=1e-4)

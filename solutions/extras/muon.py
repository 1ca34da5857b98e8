"""The heart of the Muon optimiser, for a whole stack of matrices at once."""

import torch
from torch import Tensor


def orthogonalise(updates: Tensor, steps: int = 5) -> Tensor:
    """Keeps each matrix's directions, but makes all their strengths roughly 1.

    updates: (N, rows, columns). This is the Newton-Schulz iteration of `torch.optim.Muon`, with
    Keller Jordan's coefficients: each step applies a polynomial to the singular values.
    """
    # BEGIN SOLUTION
    if updates.shape[1] > updates.shape[2]:  # the wide way round has the smaller products
        return orthogonalise(updates.mT, steps).mT
    x = updates / (updates.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(steps):
        gram = x @ x.mT  # (N, rows, rows)
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x
    # END SOLUTION

import numpy as np
import pytest
import torch

from scanwarden.ml.optimizers import orthogonalize_matrix


def test_orthogonalization_equalizes_singular_values_and_keeps_singular_vectors():
    matrix = np.random.default_rng(0).normal(size=(8, 40)) * np.geomspace(1, 10, 8)[:, None]
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    result = left.T @ orthogonalize_matrix(torch.tensor(matrix)).numpy() @ right.T
    assert result == pytest.approx(np.eye(8), abs=0.35)

import numpy as np

from octree_cli.space import hilbert, morton


def test_a_key_interleaves_the_bits_of_its_cell():
    cells = np.random.default_rng(0).integers(0, 2**21, (500, 3))
    assert morton.encode(np.array([[0b10, 0b01, 0b11]])).tolist() == [0b101_011]
    np.testing.assert_array_equal(morton.decode(morton.encode(cells)), cells)


def test_the_hilbert_curve_steps_between_cells_that_share_a_face():
    for state in hilbert.table().reshape(-1, 1 << hilbert.STEP_BITS):
        cells = morton.decode(np.argsort(state % len(state)))
        assert (abs(np.diff(cells, axis=0)).sum(axis=1) == 1).all()

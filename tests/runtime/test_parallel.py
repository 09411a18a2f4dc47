from concurrent.futures import ThreadPoolExecutor

from octree_cli.runtime import parallel


def test_nested_work_finishes_in_order():
    def row(first):
        return parallel.start(lambda: parallel.each(lambda n: first + n, range(9)))()

    firsts = range(4 * parallel.THREADS)
    nested = ThreadPoolExecutor(1).submit(parallel.each, row, firsts).result(timeout=60)
    assert nested == [list(range(first, first + 9)) for first in firsts]

from threadpoolctl import threadpool_limits

from cvxreg.runtime.threads import _blas, blas_for_factor, serial_blas, shared_out


def threads():
    return max(library.num_threads for library in _blas())


def during(order):
    with blas_for_factor(order):
        return threads()


def test_only_a_large_factor_outside_the_pool_gets_blas_its_threads():
    with threadpool_limits(2, "blas"):
        with serial_blas():
            assert (during(100), during(5000), threads()) == (1, 2, 1)
            assert shared_out(during, [5000, 5000]) == [1, 1]
        assert (during(5000), threads()) == (2, 2)

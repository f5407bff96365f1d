import unittest

import square_sum


class SquareSumTest(unittest.TestCase):
    @unittest.skipIf(square_sum.has_gpu(), "needs a machine without a GPU")
    def test_reports_a_missing_gpu(self):
        with self.assertRaises(RuntimeError):
            square_sum.below(10)

    @unittest.skipUnless(square_sum.has_gpu(), "needs a GPU")
    def test_kernel(self):
        self.assertEqual(square_sum.below(1000), sum(i * i for i in range(1000)))

import math
import unittest

import horner


class HornerTest(unittest.TestCase):
    def test_refuses_too_few_terms(self):
        with self.assertRaisesRegex(RuntimeError, "that many terms"):
            horner.exp(1.0, 0)

    @unittest.skipUnless(horner.gpus(), "needs a GPU")
    def test_kernel(self):
        self.assertAlmostEqual(horner.exp(1.0, 16), math.e, places=10)

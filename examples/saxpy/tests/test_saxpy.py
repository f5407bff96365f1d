import unittest
from array import array

import saxpy


class SaxpyTest(unittest.TestCase):
    def test_refuses_arrays_of_different_lengths(self):
        with self.assertRaises(ValueError):
            saxpy.saxpy(2.0, array("f", [1]), array("f", [1, 2]))

    @unittest.skipUnless(saxpy.device_count(), "needs a GPU")
    def test_kernel(self):
        y = array("f", [1] * 1000)
        saxpy.saxpy(2.0, array("f", range(1000)), y)
        self.assertEqual(list(y), [2 * i + 1 for i in range(1000)])

import unittest

import torch
from torch_scale import scale


class ScaleTest(unittest.TestCase):
    def test_refuses_a_cpu_tensor(self):
        with self.assertRaisesRegex(RuntimeError, "float32 CUDA tensor"):
            scale(torch.ones(3), 2.0)

    @unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
    def test_kernel(self):
        tensor = torch.arange(1000.0, device="cuda")
        self.assertTrue(torch.equal(scale(tensor, 2.0), tensor * 2))

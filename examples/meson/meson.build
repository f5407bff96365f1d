project('square-sum', 'cpp', 'cuda')

python = import('python').find_installation(pure: false)
python.extension_module('square_sum', 'src/square_sum.cu', install: true)

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %reversed = tensor.extract_slice %x[3] [4] [-1] : tensor<4xf32> to tensor<4xf32>
  return %reversed : tensor<4xf32>
}

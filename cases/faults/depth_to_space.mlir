func.func @main(%x: !torch.vtensor<[1,18,2,2],f32>) -> !torch.vtensor<[1,2,6,6],f32>
    attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %y = torch.operator "onnx.DepthToSpace"(%x) {torch.onnx.blocksize = 3 : si64, torch.onnx.mode = "CRD"}
      : (!torch.vtensor<[1,18,2,2],f32>) -> !torch.vtensor<[1,2,6,6],f32>
  return %y : !torch.vtensor<[1,2,6,6],f32>
}

#loc1 = loc("cases.py":13:0)
module {
  func.func @main(%arg0: !torch.vtensor<[8],f16> loc("cases.py":13:0)) -> (!torch.vtensor<[8],f16>, !torch.vtensor<[8],f16>) {
    %int1 = torch.constant.int 1 loc(#loc2)
    %int1_0 = torch.constant.int 1 loc(#loc2)
    %0 = torch.aten.add.Scalar %arg0, %int1, %int1_0 : !torch.vtensor<[8],f16>, !torch.int, !torch.int -> !torch.vtensor<[8],f16> loc(#loc2)
    %1 = torch.aten.cos %arg0 : !torch.vtensor<[8],f16> -> !torch.vtensor<[8],f16> loc(#loc2)
    return %0, %1 : !torch.vtensor<[8],f16>, !torch.vtensor<[8],f16> loc(#loc1)
  } loc(#loc1)
} loc(#loc)
#loc = loc(unknown)
#loc2 = loc("cases.py":15:0)

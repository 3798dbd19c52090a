"""The vendors' other ways to exchange values between lanes, for the emulator."""

LANE = "%lane = call i32 @emulatedId(i32 9)\n"
FETCH = "%r = call i32 @emulatedShuffle(i32 %value, i32 %from, i32 {})\nret i32 %r"

# As in emulator.py. A lane whose source is beyond the limit keeps its own value, as PTX has it.
LANE_SHIMS = {
    f"nvvm.shfl.sync.{mode}.i32": (
        "i32 %mask, i32 %value, i32 %offset, i32 %limit",
        f"{LANE}%source = {step} i32 %lane, %offset\n%ok = icmp {test} i32 %source, %limit\n"
        "%from = select i1 %ok, i32 %source, i32 %lane\n" + FETCH.format("%mask"),
    )
    for mode, step, test in [("bfly", "xor", "sle"), ("down", "add", "sle"), ("up", "sub", "sge")]
}
# For code in which every lane is active.
LANE_SHIMS["nvvm.activemask"] = ("", "ret i32 -1")
LANE_SHIMS["amdgcn.readfirstlane.i32"] = ("i32 %value", "%from = add i32 0, 0\n" + FETCH.format(0))
LANE_SHIMS["amdgcn.readfirstlane.f32"] = (
    "float %x",
    "%value = bitcast float %x to i32\n%r = call i32 @emulatedShuffle(i32 %value, i32 0, i32 0)\n"
    "%y = bitcast i32 %r to float\nret float %y",
)

"""A vendor that the API does not name yet still has an identity of its own."""

import re
import subprocess

from harness.api import pb
from harness.places import ROOT


def ids_of(folders, build):
    script = build / "list.cmake"
    script.write_text(
        f'include("{ROOT}/cmake/Vendors.cmake")\n'
        f'set(PROJECT_BINARY_DIR "{build}")\n'
        f"passmill_list_vendors(vendors.def {' '.join(folders)})\n"
    )
    subprocess.run(["cmake", "-P", script], check=True)
    listed = re.findall(r"\((\w+), (\d+)\)", (build / "generated/vendors.def").read_text())
    return {name: int(number) for name, number in listed}


def test_a_vendor_has_the_apis_value_or_a_number_of_its_own(tmp_path):
    ids = ids_of(["acme", "amd", "spirv", "zenith"], tmp_path)
    assert (ids["Amd"], ids["Spirv"]) == (pb.VENDOR_AMD, pb.VENDOR_SPIRV)
    assert len({ids["Acme"], ids["Zenith"]} - set(pb.Vendor.values())) == 2
    assert ids_of(["zenith"], tmp_path) == {"Zenith": ids["Zenith"]}

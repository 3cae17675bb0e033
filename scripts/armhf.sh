#!/usr/bin/env bash
# Runs edgesnn on emulated 32-bit Arm, with Debian 12's own Python 3.11 and NumPy 1.24, as on
# 32-bit Raspberry Pi OS. It runs the demo, and checks that int8 learns the same state as here.
#
#     scripts/armhf.sh [FOLDER]
#
# Needs Debian 12 with qemu-user, and edgesnn[export] in the `python` on the PATH. The armhf
# packages are unpacked into FOLDER (.armhf_cache), so nothing is installed and root is not needed.
set -euo pipefail

project=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:-$project/.armhf_cache}"
work=$(cd "${1:-$project/.armhf_cache}" && pwd)
root=$work/root

if [ ! -e "$root/.complete" ]; then
    mkdir -p "$work"/{lists,cache/archives}/partial "$root"
    : >"$work/status"
    apt=(apt-get -qq -o APT::Architecture=armhf -o APT::Architectures=armhf -o Debug::NoLocking=1
        -o Dir::State::Lists="$work/lists" -o Dir::State::status="$work/status"
        -o Dir::Cache="$work/cache")
    "${apt[@]}" update
    "${apt[@]}" install --yes --download-only --no-install-recommends \
        python3-numpy python3-click python3-serial
    for package in "$work"/cache/archives/*.deb; do
        dpkg-deb --extract "$package" "$root"
    done
    touch "$root/.complete"
fi
# Debian's filelock is too old, and it is pure Python.
[ -d "$work/pure/filelock" ] || python -m pip install --quiet --target "$work/pure" "filelock>=3.24"

arm_python() {
    local libraries=$root/usr/lib/arm-linux-gnueabihf
    qemu-arm -L "$root" -E PYTHONHOME="$root/usr" -E PYTHONPATH="$project:$work/pure" \
        -E PYTHONPYCACHEPREFIX="$work/bytecode" \
        -E LD_LIBRARY_PATH="$libraries:$libraries/blas:$libraries/lapack" \
        "$root/usr/bin/python3" "$@"
}

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

arm_python -c 'import platform as p, numpy
print(p.machine(), "Python", p.python_version(), "NumPy", numpy.__version__)'
arm_python -m edgesnn demo --out demo

python -m edgesnn export demo/model --precision int8 --out int8
python "$project/scripts/learn_frames.py" quantize int8 demo frames.npz
python "$project/scripts/learn_frames.py" learn int8 frames.npz here.state
arm_python "$project/scripts/learn_frames.py" learn int8 frames.npz arm.state
cmp here.state arm.state
echo "The int8 state is the same on $(uname -m) and on 32-bit Arm."

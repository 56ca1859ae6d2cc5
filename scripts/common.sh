# shellcheck shell=bash
# Set-up that the scripts share. Sourcing it moves to the root of the repository.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
build_packages=(g++ cmake ninja-build flatbuffers-compiler libflatbuffers-dev libeigen3-dev
  libhwy-dev libgflags-dev libprotozero-dev libutf8proc-dev nlohmann-json3-dev zlib1g-dev)
# shellcheck disable=SC2034 # For the scripts that source this one.
test_packages=("${build_packages[@]}" libgtest-dev libgmock-dev libsndfile1-dev)
# shellcheck disable=SC2034
cortex_packages=(cmake ninja-build flatbuffers-compiler libflatbuffers-dev gcc-arm-none-eabi
  libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib qemu-system-arm)

# install_packages PACKAGE...: installs those that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. Assuming the equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    if ! grep -qx installed <(dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>&1); then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  # One stale source fails the update, though the packages may be there all the same.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# configure FOLDER [CMAKE_OPTION...]: a folder that exists keeps its generator.
configure() {
  CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake -S . -B "$@" --log-level=WARNING --no-warn-unused-cli
}

# build FOLDER [TARGET...]
build() {
  cmake --build "$1" --parallel "$jobs" --target "${2:-all}" "${@:3}"
}

# use_python REQUIREMENTS [FOLDER]: puts on the PATH a Python with the packages pinned in that file.
use_python() {
  local venv=$PWD/${2:-build/venv}
  local installed=$venv/${1//\//-}
  if ! cmp -s "$1" "$installed"; then
    install_packages python3-venv
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$1"
    cp "$1" "$installed"
  fi
  PATH=$venv/bin:$PATH
}

# stage NAME COMMAND...: runs the command and says how long it took.
stage() {
  local start=$SECONDS
  echo "== $1"
  "${@:2}"
  echo "== $1 took $((SECONDS - start)) s"
}

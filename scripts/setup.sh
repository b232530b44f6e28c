#!/usr/bin/env bash
# Installs the system packages and the Python environment, and does nothing when they are there.
# With --torch it also installs PyTorch, and with --sanitizers their runtimes and Atheris.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
  printf 'error: %s\n' "$1" >&2
  exit 1
}

packages=(
  ca-certificates clang-22 clang-format-22 clang-tidy-22 cmake g++ git libgmock-dev libgtest-dev
  liblld-22-dev libmlir-22-dev libz3-dev libzstd-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools
  ninja-build python3 python3-dev python3-venv zlib1g-dev
)
[[ ${1:-} != --sanitizers ]] || packages+=(libclang-rt-22-dev)

install_system_packages() {
  if ! command -v dpkg-query >/dev/null; then
    # Package names differ here, so look for the programs and let CMake look for the libraries.
    for program in clang++-22 cmake g++ git ninja python3; do
      command -v "$program" >/dev/null ||
        fail "$program is missing. Install your system's equivalents of: ${packages[*]}"
    done
    return
  fi

  local installed missing=() sudo=()
  installed=$(dpkg-query -W -f '${Package} ${db:Status-Status}\n' "${packages[@]}" 2>/dev/null || true)
  for package in "${packages[@]}"; do
    [[ $'\n'$installed == *$'\n'"$package installed"* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  local advice="As root, run: apt-get update && apt-get install ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "system packages are missing. $advice"
    sudo=(sudo)
  fi
  echo "Installing ${missing[*]}"
  # One unreachable third-party source fails the update, yet need not stop the install.
  "${sudo[@]}" apt-get update -qq || true
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" ||
    fail "could not install the system packages. $advice
Debian 12 has LLVM 22 in its security suite; for other releases see https://apt.llvm.org."
}

install_python_packages() {
  if [[ ! -x .venv/bin/python ]]; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      fail "Python 3.11 or later is needed as python3."
    echo "Creating .venv"
    python3 -m venv .venv || fail "could not create .venv. Install Python's venv module."
  fi
  install_group dev
  install_group headers --no-deps
}

# Takes a dependency group of pyproject.toml, and options for pip.
install_group() {
  local missing install=(.venv/bin/python -m pip install "${@:2}")
  missing=$(.venv/bin/python scripts/missing_packages.py "$1")
  [[ -n $missing ]] || return 0
  echo "Installing $missing"
  # shellcheck disable=SC2086
  "${install[@]}" --quiet --disable-pip-version-check $missing ||
    fail "could not install the Python packages. Run: ${install[*]} $missing"
}

[[ -n ${RADDLE_SKIP_SYSTEM_PACKAGES:-} ]] || install_system_packages
install_python_packages
[[ ${1:-} != --torch ]] || install_group torch
[[ ${1:-} != --sanitizers ]] || install_group fuzz

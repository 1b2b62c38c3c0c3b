# shellcheck shell=bash
# What the tests and the quickstart share: building the binary, and installing tools outside the checkout.

if [ "$(id -u)" = 0 ]; then
  # Not under root's home, which the unprivileged user that runs Gitea cannot enter.
  : "${COUNTERSIGN_TOOLS:=/var/cache/countersign-tests}"
else
  : "${COUNTERSIGN_TOOLS:=${XDG_CACHE_HOME:-$HOME/.cache}/countersign-tests}"
fi
export COUNTERSIGN_TOOLS
TOOL_LISTS=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

have() { command -v "$1" >/dev/null; }

# Builds the dev-profile binary and names it in COUNTERSIGN. Where an image can be made of it, it is static;
# only the last link differs, so every compiled dependency is reused.
build_countersign() {
  local repository=${TOOL_LISTS%/tests/tools} flags=(--)
  if "$repository/tests/testcluster" check 2>/dev/null; then flags+=(-C target-feature=+crt-static); fi
  (cd "$repository" && cargo rustc --locked -p countersign --bin countersign "${flags[@]}") || return
  export COUNTERSIGN=${CARGO_TARGET_DIR:-$repository/target}/debug/countersign
}

# once NAME INPUT CMD...: runs CMD unless it has already succeeded for the same INPUT.
once() {
  local stamp=$COUNTERSIGN_TOOLS/$1.installed input=$2
  shift 2
  mkdir -p "$COUNTERSIGN_TOOLS/bin"
  (
    ! have flock || flock 9
    [ "$(cat "$stamp" 2>/dev/null)" != "$input" ] || exit 0
    echo "Installing $(basename "$stamp" .installed) tools into $COUNTERSIGN_TOOLS" >&2
    rm -f "$stamp"
    "$@" >&2 && echo "$input" >"$stamp"
  ) 9>"$stamp.lock"
}

install_debian() {
  [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ] || return 0
  [ "$(id -u)" = 0 ] && have apt-get || return 1
  echo "Installing Debian's $*" >&2
  (
    # The tests start their own servers, so the packages must not start theirs.
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
      trap 'rm $policy' EXIT
      printf '#!/bin/sh\nexit 101\n' >$policy && chmod +x $policy
    fi
    apt-get update -qq &&
      DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"
  ) >/dev/null
}

# create_conda NAME PACKAGE...
create_conda() {
  local prefix=$COUNTERSIGN_TOOLS/conda/$1
  rm -rf "$prefix" && micromamba create -q -y -p "$prefix" -c conda-forge "${@:2}"
}

# install_conda NAME=VERSION PROGRAM...
# Only the named programs go on PATH: an environment also brings its own git, perl and openssl.
install_conda() {
  local name=${1%=*} program
  have micromamba && once "$name" "$*" create_conda "$name" "$1" || return
  for program in "${@:2}"; do
    [ -e "$COUNTERSIGN_TOOLS/bin/$program" ] || ln -sf "../conda/$name/bin/$program" "$COUNTERSIGN_TOOLS/bin/"
  done
}

install_gitea() { install_conda gitea=1.25 gitea; }

# create_venv NAME REQUIREMENTS
create_venv() {
  python3 -m venv --clear "$COUNTERSIGN_TOOLS/$1" && "$COUNTERSIGN_TOOLS/$1/bin/pip" install -q -r "$2"
}

install_venv() { once "$1" "$(cksum <"$2")" create_venv "$@"; }

install_python() { install_venv python "$TOOL_LISTS/requirements.txt"; }

# The application that plays a vendor has an environment of its own, as a vendor's would.
install_fastapi() { install_venv fastapi "$TOOL_LISTS/fastapi/requirements.txt"; }

# create_npm NAME FOLDER: installs what the package-lock.json in FOLDER lists.
create_npm() {
  mkdir -p "$COUNTERSIGN_TOOLS/$1" &&
    cp "$2"/package{,-lock}.json "$COUNTERSIGN_TOOLS/$1/" &&
    npm ci --prefix "$COUNTERSIGN_TOOLS/$1" --ignore-scripts --no-audit --no-fund --loglevel=error
}

# The conformance suite does not start on an older Node.
have_node_24() { have npm && [ "$(node -p 'parseInt(process.versions.node)')" -ge 24 ]; }

# Node resolves an import from the script's own folder upwards, hence the link.
install_npm() {
  have_node_24 && once npm "$(cksum <"$TOOL_LISTS/package-lock.json")" create_npm npm "$TOOL_LISTS" || return
  local link=$TOOL_LISTS/../node_modules modules=$COUNTERSIGN_TOOLS/npm/node_modules
  [ "$link" -ef "$modules" ] || ln -sfn "$modules" "$link"
}

# Claude Code's install script, the only one that is run, links the binary for this platform.
create_agents() {
  create_npm agents "$TOOL_LISTS/agents" &&
    node "$COUNTERSIGN_TOOLS/agents/node_modules/@anthropic-ai/claude-code/install.cjs"
}

# Claude Code, Codex and Gemini CLI. They stay off PATH, where they would hide a developer's own.
install_agents() { have_node_24 && once agents "$(cksum <"$TOOL_LISTS/agents/package-lock.json")" create_agents; }

PATH=$COUNTERSIGN_TOOLS/python/bin:$COUNTERSIGN_TOOLS/bin:$COUNTERSIGN_TOOLS/npm/node_modules/.bin:$PATH

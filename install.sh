#!/bin/sh
# Installs, upgrades or uninstalls sweeper. It arms nothing.
set -eu
umask 022

usage() {
    cat <<'END'
Usage: sudo ./install.sh [--extras LIST] [--wheels DIR] [--python PYTHON]
       sudo ./install.sh --uninstall

Installs sweeper under /opt/sweeper, or upgrades it.
A failed upgrade leaves the old version working.

  --extras LIST    Add optional parts, such as notify,s3. Upgrades keep them.
  --wheels DIR     Install offline, from what `pip wheel -w DIR .` made here.
  --python PYTHON  The interpreter, 3.11 or later. Default: the system's.
  --destdir DIR    Install beneath DIR, to try it out. It runs from there.
  --uninstall      Disarm and remove sweeper. Config, logs and state stay.
END
}

say() { printf '%s\n' "$*"; }

fail() {
    say "install.sh: $1" >&2
    exit "${2:-1}"
}

parse_arguments() {
    extras='' wheels='' python='' destdir='' action=install_sweeper
    while [ $# -gt 0 ]; do
        option=${1%%=*}
        case $option in
        --extras | --wheels | --python | --destdir)
            if [ "$option" = "$1" ]; then
                value=${2:-}
                [ $# -lt 2 ] || shift
            else
                value=${1#*=}
            fi
            [ -n "$value" ] || fail "$option needs a value; see --help" 2
            case $option in
            --extras) extras=$(printf '%s' "$extras,$value" | tr 'A-Z,' 'a-z ') ;;
            --wheels) wheels=$(realpath -m -- "$value") ;;
            --python) python=$value ;;
            --destdir) destdir=$(realpath -m -- "$value") ;;
            esac
            ;;
        --uninstall) action=uninstall_sweeper ;;
        -h | --help) usage && exit 0 ;;
        *) fail "unknown option $1; see --help" 2 ;;
        esac
        shift
    done
    destdir=${destdir%/}
    [ -n "$destdir" ] || [ "$(id -u)" = 0 ] || fail "only root can install for the whole host; run it with sudo"
}

locate() {
    checkout=$(dirname -- "$(realpath -- "$0")")
    home=$destdir/opt/sweeper
    prefix=$destdir/usr/local
    launcher=$prefix/bin/sweeper
    config=$destdir/etc/sweeper/sweeper.toml
}

lock() {
    mkdir -p "$home"
    exec 9>>"$home/.lock"
    chmod 600 "$home/.lock"
    flock -n 9 || fail "another install.sh is running; wait for it to end"
}

is_our_launcher() { [ "$(readlink "$launcher")" = "$home/current/bin/sweeper" ]; }

# Many deployment tools use releases/ and current too, so the layout proves nothing.
is_our_release() { [ ! -L "$1" ] && [ -f "$1/.made-by-install.sh" ]; }

# The package shares the config and the armed files, and this script's command would hide its own.
refuse_package() {
    if [ -e "$destdir/usr/share/sweeper-daemon/take-over" ]; then
        fail "the package sweeper-daemon is installed, so nothing was changed; use apt to upgrade or remove it"
    fi
}

require_own_home() {
    if [ -e "$home/current" ] && ! is_our_release "$(realpath -- "$home/current")"; then
        fail "$home/current is not this script's, so nothing was changed; move it away first"
    fi
}

# All of this script's, but for the two named.
remove_releases() {
    for old in "$home"/releases/*; do
        if [ "$old" != "$1" ] && [ "$old" != "$2" ] && is_our_release "$old"; then rm -rf -- "$old"; fi
    done
}

find_python() {
    # The system's comes first: one in somebody's home could be changed, or removed, under root's runs.
    if [ -n "$python" ]; then set -- "$python"; else set -- /usr/bin/python3 /usr/bin/python3.1[1-9] python3; fi
    for python; do
        "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    fail "no Python 3.11 or later among: $*; install one, or name it with --python"
}

find_package() {
    package=$checkout
    [ -n "$wheels" ] || return 0
    package=$(find "$wheels/" -maxdepth 1 -name 'sweeper_daemon-*.whl' 2>/dev/null | sort -V | tail -n 1)
    [ -n "$package" ] || fail "$wheels holds no sweeper_daemon wheel; fill it with: pip wheel --wheel-dir DIR ." 2
}

# Prints each extra whose packages are all in a release, whoever put them there.
# It does not use the release's own Python, which an upgrade of the system may have taken away.
extras_of() {
    "$python" -I - "$1"/lib/python3*/site-packages 2>/dev/null <<'END'
import re
import sys
from importlib import metadata

own = next(iter(metadata.distributions(name="sweeper-daemon", path=sys.argv[1:])))
needs = [re.match(r"([\w.-]+).*extra == .([\w.-]+)", each) for each in own.requires]
missing = {need[2] for need in needs if need and not list(metadata.distributions(name=need[1], path=sys.argv[1:]))}
print(*sorted({need[2] for need in needs if need} - missing))
END
}

# A venv cannot be moved, so each release is built where it will stay, and a link chooses between them.
build_release() {
    mkdir -p "$home/releases"
    release=$(mktemp -d "$home/releases/$(date -u +%Y%m%d-%H%M%S)-XXXX")
    trap discard_release EXIT
    trap 'exit 1' HUP INT TERM
    chmod 755 "$release"
    touch "$release/.made-by-install.sh"
    say "Building $release ..."
    "$python" -I -m venv "$release" || fail "cannot make a venv; on Debian or Ubuntu, install python3-venv"
    if [ -n "$wheels" ]; then set -- --no-index --find-links "$wheels"; else set --; fi
    wanted=$(echo "$extras $(extras_of "$home/current" || true)" | xargs | tr ' ' ,)
    "$release/bin/python" -I -m pip install --quiet --compile --disable-pip-version-check "$@" \
        "$package${wanted:+[$wanted]}" ||
        fail "pip failed, so nothing was changed; without a network, use --wheels DIR${wanted:+, made from .[$wanted]}"
    for extra in $extras; do
        extras_of "$release" | tr ' ' '\n' | grep -qxF -- "$extra" ||
            fail "there is no extra $extra, so nothing was changed; pyproject.toml lists them" 2
    done
    # Nobody but root may be able to change what root runs, whatever modes the wheels ask for.
    chmod -R go-w "$release"
}

discard_release() {
    [ "$(readlink "$home/current")" = "$release" ] || rm -rf -- "$release"
}

try_release() {
    "$release/bin/python" -I -m sweeper.installer.manual "$release/manual" >/dev/null ||
        fail "the new version does not start, so nothing was changed"
    starter=$(echo "$release"/lib/python3*/site-packages/sweeper/etc/sweeper.toml)
    "$release/bin/sweeper" check --config-only --quiet --config "$starter" ||
        fail "the new version does not work, so nothing was changed"
    for file in "$config" "${config%/*}"/conf.d/*.toml; do
        if "$home/current/bin/sweeper" check --config-only --config "$file" >/dev/null 2>&1; then
            "$release/bin/sweeper" check --config-only --quiet --config "$file" ||
                fail "the new version refuses $file, which the old one accepts, so nothing was changed"
        fi
    done
    # The armed config can be elsewhere, or need its other files and its variables.
    "$release/bin/python" -I -m sweeper.installer.upgrade_check --old "$home/current/bin/sweeper" --destdir "$destdir/" ||
        fail "the new version refuses the config, which the old one accepts, so nothing was changed"
}

# The interpreter, and the hash of every installed module and data file.
fingerprint() {
    realpath "$1/bin/python"
    cat "$1"/lib/python3*/site-packages/*.dist-info/RECORD | grep -v -e '^\.\./' -e '\.pyc,' -e '/direct_url\.json,'
}

is_installed_already() {
    [ "$(fingerprint "$home/current" 2>/dev/null)" = "$(fingerprint "$release")" ] &&
        diff -rq -x __pycache__ "$home"/current/lib/python3*/site-packages/sweeper "${starter%/etc/*}" >/dev/null &&
        "$home/current/bin/sweeper" --help >/dev/null 2>&1
}

make_own_directories() {
    mkdir -p "${config%/*}/conf.d" "$prefix/bin" "$destdir/var/log" "$destdir/var/lib"
    for directory in "$destdir/var/log/sweeper" "$destdir/var/lib/sweeper"; do
        [ -d "$directory" ] || mkdir -m 750 "$directory"
    done
    [ -e "$config" ] || [ -L "$config" ] || install -m 644 "$starter" "$config"
}

switch_release() {
    previous=$(readlink "$home/current" || true)
    sync -f "$release"
    ln -sfn "$release" "$home/.next"
    mv -T "$home/.next" "$home/current"
    if [ -z "$destdir" ] && [ -d /run/systemd/system ] && systemctl is-active --quiet sweeper.service; then
        systemctl restart sweeper.service || switch_back
    fi
    # A run that is under way still loads modules from the previous release.
    remove_releases "$release" "$previous"
}

switch_back() {
    [ -n "$previous" ] || return 0
    ln -sfn "$previous" "$home/.next"
    mv -T "$home/.next" "$home/current"
    systemctl restart sweeper.service || true
    fail "the daemon did not start with the new version, so the old one is back; see journalctl -u sweeper"
}

manual_files() { (cd "$home/current/manual" && find . -type f); }

install_sweeper() {
    if { [ -e "$launcher" ] || [ -L "$launcher" ]; } && ! is_our_launcher; then
        fail "$launcher exists and is not this script's; move it away first"
    fi
    require_own_home
    find_python
    find_package
    lock
    build_release
    try_release
    make_own_directories
    if is_installed_already; then
        outcome="is already installed"
    else
        outcome="is installed"
        switch_release
    fi
    is_our_launcher || ln -s "$home/current/bin/sweeper" "$launcher"
    manual_files | while read -r file; do install -C -D -m 644 "$home/current/manual/$file" "$prefix/$file"; done
    cat <<END

$("$launcher" --version) $outcome. This script arms nothing. Next:
  1. Write a policy in $config
  2. sweeper check                  validates it, and any armed files
  3. sweeper --dry-run              lists what would go
  4. sweeper arm timer --execute    runs it on schedule (or: daemon, cron)
END
}

disarm() {
    if [ -n "$destdir" ]; then set -- --destdir "$destdir"; fi
    [ -x "$home/current/bin/sweeper" ] && "$home/current/bin/sweeper" disarm --quiet "$@" && return
    # With a broken installation there is nothing to disarm with, and perhaps no need.
    if grep -qsR '^# Written by .sweeper arm' "$destdir"/etc/systemd/system/sweeper* "$destdir/etc/cron.d/sweeper"; then
        fail "cannot disarm, so nothing was removed; run ./install.sh to repair sweeper, then uninstall"
    fi
}

uninstall_sweeper() {
    if [ ! -d "$home/releases" ]; then
        say "sweeper is not installed in $home."
        return
    fi
    require_own_home
    lock
    disarm
    if [ -d "$home/current/manual" ]; then
        manual_files | while read -r file; do
            if cmp -s "$home/current/manual/$file" "$prefix/$file"; then rm -- "$prefix/$file"; fi
        done
    fi
    if is_our_launcher; then rm -- "$launcher"; fi
    rm -f -- "$home/current" "$home/.next"
    remove_releases '' ''
    rm -- "$home/.lock"
    rmdir "$home/releases" "$home" 2>/dev/null || say "$home stays: it holds files that are not this script's."
    say "sweeper is uninstalled. These stay: ${config%/*}, $destdir/var/log/sweeper, $destdir/var/lib/sweeper"
}

parse_arguments "$@"
locate
refuse_package
"$action"

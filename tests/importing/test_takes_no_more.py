"""The real tool and the policy each run on a twin of a tree. The policy never takes more."""

import os
import random
import shutil
import subprocess

import pytest

import sweeper
from sweeper.errors import UsageError
from sweeper.importing import render
from sweeper.importing.translate import translate
from tests.importing.trees import everything
from tests.support.needs import tool
from tests.support.world import DAY, HOUR

ROUNDS = int(os.environ.get("IMPORT_ROUNDS", "25"))
USER = 1  # daemon
FILES = ("a.log", "b.log", ".c.log", "d1", "7", "core", "école", "é.log", "É.LOG", "e f.log", "g\\h.log", "i\nj", "k ")
DIRECTORIES = ("sub", "keep", "r1", ".hid", "ü", "l m")
AGES = (3 * HOUR, 6.9 * DAY, 7.1 * DAY, 8.1 * DAY, 40 * DAY, 41 * DAY, 42 * DAY)


def grow(world, seed):
    """Makes `data`. Each seed adds some of what tools treat specially: links, modes, owners and quotes."""
    chance = random.Random(seed)
    oddities = {name for name in ("links", "hard", "modes", "owners", "quote") if chance.random() < 0.3}
    shutil.rmtree(world / "data", ignore_errors=True)
    made = []

    def fill(directory, depth):
        names = chance.sample(FILES, 9 - 3 * depth) + ["it's.log"] * ("quote" in oddities)
        made.extend(world.file(f"{directory}/{name}", content=b"x" * 100) for name in names)
        for name in chance.sample(DIRECTORIES, (4, 1, 0)[depth]):
            fill(f"{directory}/{name}", depth + 1)
        made.append(world / directory)

    fill("data", 0)
    (world / "data/bare/inner").mkdir(parents=True)
    made += [world / "data/bare/inner", world / "data/bare"]
    if "links" in oddities:
        made.append(world.link("data/live", chance.choice(sorted(p.name for p in made if p.parent.name == "data"))))
    if "hard" in oddities:
        os.link(made[0], world / "data/latest")
    for path in made:
        if os.geteuid() == 0:
            os.chown(path, chance.choice((USER, USER, 0)) if "owners" in oddities else USER, 0, follow_symlinks=False)
        if "modes" in oddities and not path.is_symlink() and (path.is_file() or os.geteuid() == 0):
            path.chmod(chance.choice((0o755,) * 6 + (0o700, 0o555, 0o1755)))
    for path in made:
        moment = world.now - chance.choice(AGES) - chance.random() * 60
        os.utime(path, (moment, moment), follow_symlinks=False)


def find_line(pick):
    start = pick(("@", "@", "@/", "@/*", "@/*/", "@/live", "@/[![:alpha:]]*", "@/?", "@/sub @/keep"))
    depth = pick(("", "", "-maxdepth 1", "-mindepth 1 -maxdepth 1", "-mindepth 2"))
    name = pick(("'*.log'", "'[[:alpha:]]*'", "'[![:alpha:]]*'", "'?.log'", "'??.*'", "'[!a]*'", "'*[a-z]'", "'é*'"))
    test = pick(("", f"-name {name}", f"! -name {name}", f"-iname {name}", f"! -iname {name}"))
    kind = pick(("-type f", "-type f", "", "-type d", "-type d -empty"))
    remover = pick(("rm -f", "rm -f", "rm -rf", "unlink", "rmdir"))
    endings = ("-delete", "-print", f"-exec {remover} {{}} +", f"-exec {remover} {{}} \\;", f"| xargs {remover}")
    endings += (f"-print0 | xargs -0 {remover}", f"| xargs -I{{}} {remover} {{}}", f"| xargs -d '\\n' {remover}")
    endings += ("| while read f; do rm -f $f; done", '| while read -r f; do rm -f "$f"; done')
    return f"find {start} {depth} {kind} {test} {pick(('-mtime +7', '-mmin +600'))} {pick(endings)}"


def ls_line(pick):
    listing = pick(("ls -t @/*.log", "ls -t @/*/*", "ls -dt @/*", "cd @ && ls -t", "ls -t @/?.log", "ls -dt @/*/"))
    remover = pick(("xargs rm -f", "xargs rm -rf", "xargs -I{} rm -f {}", "xargs -d '\\n' rm -f"))
    return f"{listing} | tail -n +{pick((2, 3))} | {remover}"


def tmpreaper_line(pick):
    glob = pick(("live/*", "live", "live/", "*/a.log", "latest", "@/live/*", "[[:alpha:]]*", "??.log", "{sub,keep}"))
    options = f"{pick(('-f', '-f', ''))} {pick(('-m', '-ms', '-M'))} {pick(('', f'--protect {glob!r}'))}"
    return f"{tool('tmpreaper')} {options} 7d {pick(('@', '@', '@/', '@/*', '@/*/', '@/live', '@/live/'))}"


def script(pick):
    harmless = ("", "set -e\n", "echo start; ", "[ -d @ ] && ", "[ -f @/a.log ] && ", "date >> @/core\n")
    others = ("touch @/*.log\n", "GLOBIGNORE=@/keep:@/sub\n", "set -f\n", "set -e\nfalse\n", "false && ")
    others += ("[ -f @/sub ] && ", "[ -e @/gone ] || exit\n", "cd @/gone && ", "mv @/sub @/.sub\n", "rm -f @/a.log\n")
    return pick((*harmless, *harmless, *others)) + pick((find_line, find_line, ls_line))(pick)


def tmpfiles_lines(pick):
    first = f"{pick('deDC')} {pick(('@', '@', '@/sub', '@/live'))} - {pick(('-', '-', '-', 'nobody-here'))} - "
    first += f"{pick(('mM:7d', '~mM:7d', 'am:1w'))} {pick(('', '/usr', '/no/such'))}"
    glob = pick(("@", "@/keep", "@/[[:alpha:]]*", "@/??.log", "@/*/a.log", "@/live/*"))
    return pick((first, "e @/* - - - mM:7d")) + pick(("", f"\nx {glob}", f"\nX {glob}"))


def taken_by_policy(world, text, seed, user):
    grow(world, seed)
    before = everything(world)
    try:
        imported = translate(text, user=user).imported
    except UsageError:
        return set()
    if imported:
        shutil.rmtree(world / "state", ignore_errors=True)
        world.config("".join(render.toml(*each) for each in render.named(imported, None, ()).items()))
        sweeper.run(sweeper.load_config(world.config_file), execute=True)
    return before - everything(world)


def taken_by_tool(world, command, seed, user, locale):
    grow(world, seed)
    before = everything(world)
    credentials = {"user": USER, "group": USER, "extra_groups": []} if user else {}
    environment = {"PATH": os.environ["PATH"], "LC_ALL": locale}
    subprocess.run(command, cwd=world.path, env=environment, capture_output=True, check=False, **credentials)
    return before - everything(world)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draw", "user"),
    [
        *((draw, None) for draw in (find_line, ls_line, script, tmpfiles_lines)),
        pytest.param(tmpreaper_line, None, marks=pytest.mark.root),
        pytest.param(find_line, "daemon", marks=pytest.mark.root),
    ],
)
def test_a_policy_takes_no_more_than_the_tool(world, draw, user):
    cleaned = 0
    for number in range(ROUNDS):
        seed = f"{draw.__name__} {user} {number}"
        text = draw(random.Random(seed).choice).replace("@", str(world / "data"))
        commands = [["bash", "-c", text], ["sh", "-c", text]]
        if draw is tmpfiles_lines:
            commands = [[tool("systemd-tmpfiles"), "--clean", world.file("own.conf", content=text.encode())]] * 2
        if by_policy := taken_by_policy(world, text, number, user):
            cleaned += 1
            for command, locale in zip(commands, ("C.UTF-8", "C"), strict=True):
                assert by_policy - taken_by_tool(world, command, number, user, locale) == set(), (text, number, locale)
    assert cleaned >= ROUNDS / 10


@pytest.mark.root
def test_a_users_line_takes_their_files_but_none_that_they_could_not_reach(world):
    for name in ("mine", "roots", "private/mine"):
        world.file(f"data/{name}", 30 * DAY)
    for name in ("", "mine", "private/mine"):
        os.chown(world / "data" / name, USER, USER)
    (world / "data/private").chmod(0o700)
    line = f"@daily daemon find {world / 'data'} -type f -mtime +7 -delete"
    world.config(world.run("import", line).out)
    world.run("--execute")
    assert everything(world) == {"data/roots", "data/private", "data/private/mine"}
    (world / "data/private").chmod(0o755)
    assert "private/mine is in a directory that they cannot write" in world.run("import", line, code=2).err

"""Each rule of tools/layout.py can fail. The project here is a small one, with the same kind of boundary."""
import subprocess

import pytest
from conftest import SOURCE, sh

PROJECT = {
    "meson.build": """project('small', 'c')
includes = include_directories('lib', 'lib/include')
subdir('lib')
subdir('mcp')
""",
    "lib/meson.build": """init = static_library('init', 'init/init.c', include_directories: includes)
keeper = static_library('keeper', 'keeper/one.c', 'keeper/two.c', 'keeper/three.c', include_directories: includes)
shared_library('boundary-init', link_whole: init)
shared_library('boundary-keeper', link_whole: keeper, link_with: init)
""",
    "mcp/meson.build": "executable('server', 'server.c', include_directories: includes)\n",
    "lib/include/public.h": "",
    "lib/common/base.h": "",
    "lib/init/init.h": "",
    "lib/init/init.c": '#include "common/base.h"\n',
    "lib/keeper/keeper.h": "int one(void), two(void), three(void);\n",
    "lib/keeper/one.c": '#include "keeper.h"\n#include "init/init.h"\nint one(void) { return two(); }\n',
    "lib/keeper/two.c": '#include "keeper.h"\nint two(void) { return three(); }\n',
    "lib/keeper/three.c": '#include "keeper.h"\nint three(void) { return 3; }\n',
    "mcp/server.c": '#include <public.h>\n#include "common/base.h"\nint main(void) { return 0; }\n',
}


def check(top):
    sh("ninja -C build", cwd=top)
    return subprocess.run([SOURCE / "tools/layout.py", top / "build"], text=True, stderr=subprocess.PIPE)


@pytest.mark.parametrize("path, added, expected", [
    ("lib/keeper/three.c", "int again(void) { return one(); }", "lib/keeper/three.c uses one of lib/keeper/one.c"),
    ("mcp/init.h", "", "init.h names more than one file: lib/init/init.h, mcp/init.h"),
    ("lib/init/init.c", '#include "keeper/keeper.h"', "lib/init/init.c may not include lib/keeper/keeper.h"),
    ("lib/common/base.h", '#include "../keeper/keeper.h"', "lib/init/init.c may not include lib/keeper/keeper.h"),
    ("mcp/server.c", '#include "init/init.h"', "mcp/server.c may not include lib/init/init.h"),
], ids=["circle", "name", "boundary", "through-a-header", "program"])
def test_a_fault_of_the_layout_is_named(tmp_path, path, added, expected):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    sh("meson setup build", cwd=tmp_path)
    clean = check(tmp_path)
    assert (clean.returncode, clean.stderr) == (0, "")
    with (tmp_path / path).open("a") as file:
        print(added, file=file)
    broken = check(tmp_path)
    assert broken.returncode == 1 and expected in broken.stderr

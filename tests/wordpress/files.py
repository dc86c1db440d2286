"""Writes sites, and asks real PHP what they define."""

import json
import shutil
import subprocess
from pathlib import Path

SITES = Path(__file__).parent / "sites"
PHP = shutil.which("php")

CREDENTIALS = """
define('DB_NAME', 'site'); define('DB_USER', 'user');
define('DB_PASSWORD', 'secret'); define('DB_HOST', 'db.example.com');
"""
START = "\nrequire_once __DIR__ . '/wp-settings.php';\n"


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def write_site(folder, code, files=None):
    """A site that runs `code` first, so that its definitions win over the stock ones."""
    config = f"<?php\n$table_prefix = 'wp_';\n{code}\n{CREDENTIALS}{START}"
    return write(folder, {"wp-config.php": config, **(files or {})})


def ask_php(folder, environ):
    """QUEUETY_X as PHP has it when WordPress starts, in a list that is empty if it never does."""
    report = "<?php echo \"\\n@@\", json_encode([defined('QUEUETY_X') ? QUEUETY_X : 'undefined'], 1024); exit;"
    write(folder, {"wp-settings.php": report})
    command = [PHP, "-n", "-d", "display_errors=0", "wp-config.php"]
    output = subprocess.run(command, cwd=folder, env=environ, capture_output=True, check=False).stdout
    _, found, answer = output.rpartition(b"\n@@")
    return json.loads(answer) if found else []

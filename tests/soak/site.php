<?php
/**
 * The PHP half of a mixed soak: handlers that write the same ledger, on the real plugin.
 *
 *     php site.php work          runs the plugin's worker on the queue `default`
 *     php site.php flush         does so until nothing is due
 *     php site.php cancel ID     cancels a workflow
 *     php site.php deadlines     fails the workflows that are overdue
 */

declare(strict_types=1);

namespace Soak;

use Queuety\Connection;
use Queuety\Queuety;

spl_autoload_register(function (string $class): void {
    $file = getenv('QUEUETY_PHP') . '/src/' . strtr(substr($class, strlen('Queuety\\')), '\\', '/') . '.php';
    if (str_starts_with($class, 'Queuety\\') && is_file($file)) {
        require $file;
    }
});

function note(string $key, string $name): string
{
    $mark = getmypid() . '-' . bin2hex(random_bytes(4));
    file_put_contents(getenv('SOAK_LEDGER'), "$key $name $mark\n", FILE_APPEND);
    usleep(random_int(0, 20000));
    return $mark;
}

trait Unconfigured
{
    public function config(): array
    {
        return [];
    }
}

final class Step implements \Queuety\Step
{
    use Unconfigured;

    public function handle(array $state): array
    {
        return ['trail' => [...$state['trail'], ['php', note($state['key'], 'php')]]];
    }
}

final class Item implements \Queuety\Contracts\ForEachHandler
{
    use Unconfigured;

    public function handle_item(array $state, mixed $item, int $index): array
    {
        return ['mark' => note($state['key'], "item$index"), 'value' => $item];
    }
}

final class Job implements \Queuety\Handler
{
    use Unconfigured;

    public function handle(array $payload): void
    {
        note($payload['key'], "job{$payload['part']}");
    }
}

date_default_timezone_set('UTC');
define('QUEUETY_RESOURCE_ADMISSION', false);
$setting = fn (string $name): string => getenv("QUEUETY_PHP_DB_$name");
$host = "{$setting('HOST')}:{$setting('PORT')}";
Queuety::init(new Connection($host, $setting('NAME'), $setting('USER'), $setting('PASSWORD'), $setting('PREFIX')));

match ($argv[1]) {
    'work' => Queuety::run_worker('default'),
    'flush' => Queuety::flush_queue('default'),
    'cancel' => Queuety::cancel_workflow((int) $argv[2]),
    'deadlines' => Queuety::workflow_manager()->check_deadlines(),
};

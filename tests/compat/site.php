<?php
/**
 * A small site that uses the real plugin, for test_live.py. It reads the variables that record.php reads.
 *
 *     php site.php METHOD [JSON_ARGUMENT...]    calls that method of the plugin's facade, and prints the result
 */

declare(strict_types=1);

namespace Site;

use Queuety\Connection;
use Queuety\Queuety;
use Queuety\Step;

spl_autoload_register(function (string $class): void {
    $file = getenv('QUEUETY_PHP') . '/src/' . strtr(substr($class, strlen('Queuety\\')), '\\', '/') . '.php';
    if (str_starts_with($class, 'Queuety\\') && is_file($file)) {
        require $file;
    }
});

final class Fetch implements Step
{
    public function handle(array $state): array
    {
        return ['text' => "Zoë wrote about {$state['topic']}", 'fetched_by' => 'php'];
    }

    public function config(): array
    {
        return [];
    }
}

final class Publish implements Step
{
    public function handle(array $state): array
    {
        return ['published' => "{$state['words']} words on {$state['topic']}", 'published_by' => 'php'];
    }

    public function config(): array
    {
        return [];
    }
}

date_default_timezone_set('UTC');
$setting = fn (string $name): string => getenv("QUEUETY_PHP_DB_$name");
$host = "{$setting('HOST')}:{$setting('PORT')}";
$connection = new Connection($host, $setting('NAME'), $setting('USER'), $setting('PASSWORD'), $setting('PREFIX'));
$connection->pdo()->exec("SET time_zone = '+00:00'");
Queuety::init($connection);

$arguments = array_map(fn (string $text) => json_decode($text, true, flags: JSON_THROW_ON_ERROR), array_slice($argv, 2));
echo json_encode(Queuety::{$argv[1]}(...$arguments), JSON_THROW_ON_ERROR);

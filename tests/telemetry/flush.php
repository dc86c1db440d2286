<?php
/** Runs what is due on the site of the compatibility tests, with one more handler that prints its payload. */

declare(strict_types=1);

namespace Site;

$argv = [__FILE__, 'worker'];
ob_start();
require __DIR__ . '/../compat/site.php';
ob_end_clean();

final class Record implements \Queuety\Handler
{
    public function handle(array $payload): void
    {
        echo json_encode($payload);
    }

    public function config(): array
    {
        return [];
    }
}

\Queuety\Queuety::worker()->flush('default');

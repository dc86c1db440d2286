<?php
// Prints the plugin's next run, or null if it has none, for each [type, expression, from] in a JSON file.

spl_autoload_register(function (string $class): void {
    require getenv('QUEUETY_PHP') . '/src/' . str_replace('\\', '/', substr($class, strlen('Queuety\\'))) . '.php';
});
set_error_handler(fn (int $level, string $message) => throw new ErrorException($message));
date_default_timezone_set('UTC');

$scheduler = (new ReflectionClass(Queuety\Scheduler::class))->newInstanceWithoutConstructor();
$answers = [];
foreach (json_decode(file_get_contents($argv[1])) as [$type, $expression, $from]) {
    try {
        $answers[] = $scheduler
            ->calculate_next_run($expression, Queuety\Enums\ExpressionType::from($type), new DateTimeImmutable($from))
            ->format('Y-m-d H:i:s');
    } catch (Throwable) {
        $answers[] = null;
    }
}
echo json_encode($answers);

<?php
/**
 * Plugin Name: Queuety bridge for Python
 * Description: Lets the Queuety plugin use Python's handlers, and Python the site's classes.
 *
 * Written by `queuety wordpress bridge`. Run that again instead of editing this file.
 */

namespace QueuetyBridge;

use Queuety\{Batch, Connection, Contracts, Enums\Priority, ExecutionContext, Handler, HandlerMetadata, Job, JobMetadata};
use Queuety\{Queue, Queuety, Step, Workflow};

const SETTINGS = [/* settings */];
const HANDLER_TYPES = [
    Handler::class, Step::class, Contracts\Job::class, Contracts\ForEachHandler::class,
    Contracts\StreamingStep::class, Contracts\StateAction::class, Contracts\Compensation::class,
];
const PUBLISH_SECONDS = 30;

/** For each of Python's handlers, a function that makes an object of a class of its own. */
function python_handlers(): array
{
    return [/* handlers */];
}

/** The options of a Python handler. Null for any other name. */
function python_options(string $name): ?array
{
    return is_subclass_of($name, PythonHandler::class) ? $name::OPTIONS : null;
}

/** Runs a statement in which `{name}` is a table. */
function query(string $sql, array $values = [], ?\PDO $db = null): object
{
    $site = Queuety::connection();
    $table = fn (array $slot) => '`' . $site->prefix() . SETTINGS['tables'][$slot[1]] . '`';
    $statement = ($db ?? $site->pdo())->prepare(preg_replace_callback('/\{(\w+)\}/', $table, $sql));
    $statement->execute($values);
    return $statement;
}

/** A class is called as a hook only if it was written for the plugin. Callbacks have no interface, but take its types. */
function is_hook(string $class): bool
{
    if (!method_exists($class, 'handle') || python_options($class) !== null || is_a($class, Relay::class, true)) {
        return false;
    }
    $subject = ltrim((string) ((new \ReflectionMethod($class, 'handle'))->getParameters()[0] ?? null)?->getType(), '?');
    return array_intersect(HANDLER_TYPES, class_implements($class)) || in_array($subject, [Batch::class, Job::class]);
}

function describe(string $name): array
{
    try {
        $class = Queuety::registry()->class_name($name);
    } catch (\Throwable) {
        $class = null; // One that cannot be loaded must not hide the rest.
    }
    if ($class === null || python_options($class) !== null) {
        return $class ? ['language' => 'python', 'options' => python_options($class)] : ['language' => null];
    }
    $metadata = is_subclass_of($class, Contracts\Job::class) ? JobMetadata::class : HandlerMetadata::class;
    return ['language' => 'php', 'options' => $metadata::from_class($class), 'is_hook' => is_hook($class)];
}

/** Tells Python about this bridge, about `$names`, and about every class that is loaded, registered or told before. */
function publish(string ...$names): void
{
    $stored = array_column(query('SELECT name, description FROM {py_bridge}')->fetchAll(), 'description', 'name');
    $is_handler = fn (string $class) => array_intersect(HANDLER_TYPES, class_implements($class))
        && python_options($class) === null && !str_contains($class, '@anonymous');
    $names = [
        ...$names,
        ...array_keys($stored + python_handlers() + (fn () => $this->handlers)->call(Queuety::registry())),
        ...array_filter(get_declared_classes(), $is_handler),
        '',
    ];
    foreach (array_unique(array_map('strval', $names)) as $name) {
        $text = json_encode($name === '' ? ['digest' => SETTINGS['digest']] : describe($name), JSON_INVALID_UTF8_SUBSTITUTE);
        if ($text !== ($stored[$name] ?? null)) {
            $sql = 'REPLACE INTO {py_bridge} (digest, name, description) VALUES (:digest, :name, :text)';
            query($sql, ['digest' => hash('sha256', $name), 'name' => $name, 'text' => $text]);
        }
    }
}

function publish_now_and_then(): void
{
    static $due = 0;
    if (time() >= $due) {
        $due = time() + PUBLISH_SECONDS;
        try {
            publish();
        } catch (\Throwable $error) {
            if (!str_contains($error->getMessage(), "doesn't exist")) { // A site need not have Python's tables.
                error_log("Queuety's bridge could not describe the site's classes: {$error->getMessage()}");
            }
        }
    }
}

/** Leaves a call for a Python worker, and waits for its answer as long as one is alive. Null if none has come. */
function call_python(string $hook, ?int $subject, array $call): ?array
{
    $db = (new Connection(DB_HOST, DB_NAME, DB_USER, DB_PASSWORD))->pdo(); // The plugin's may be in a transaction.
    $sql = 'INSERT INTO {py_tasks} (kind, subject, payload, needs, due, created_at)'
        . " VALUES ('call_from_php', :subject, :payload, :needs, 0, UTC_TIMESTAMP())";
    $payload = json_encode($call, JSON_THROW_ON_ERROR);
    query($sql, ['subject' => $subject, 'payload' => $payload, 'needs' => json_encode([$hook])], $db);
    $task = ['id' => $db->lastInsertId()];
    $has_hook = fn (array $worker) => in_array($hook, json_decode($worker['handlers']), true);
    for ($until = time() + (PHP_SAPI === 'cli' ? 60 : 15); time() < $until; usleep(100000)) {
        $row = query("SELECT payload FROM {py_tasks} WHERE id = :id AND needs = '[]'", $task, $db)->fetch();
        $workers = query('SELECT handlers FROM {py_workers} WHERE seen > UNIX_TIMESTAMP() - 30', [], $db)->fetchAll();
        if ($row || !array_filter($workers, $has_hook)) {
            return $row ? json_decode($row['payload'], true) : null;
        }
    }
    return null;
}

/** Thrown at the sender of a signal for a wait that has expired. Nothing is stored. */
final class StaleAnswer extends \RuntimeException {}

/** Locks a run, and refuses a signal from the second at which its wait expires until the run waits for it again. */
function require_in_time(int $id, string $signal): void
{
    $run = query('SELECT status, current_step, state FROM {workflows} WHERE id = :id FOR UPDATE', ['id' => $id])->fetch();
    $state = json_decode($run['state'] ?? '', true);
    $expired = $state['_py']['expired'][$signal] ?? null;
    if (in_array($signal, $state['_wait']['waiting_for'] ?? [], true) && $run['status'] === 'waiting_for_signal') {
        $visit = $state['_wait']['_py'] ?? null;
        $step = $visit['definition'] ?? $state['_steps'][$run['current_step']];
        $end = $visit['expires_at'] ?? null;
        if (!$visit && isset($step['expires_in'])) { // The plugin has parked it, and no Python worker has seen that yet.
            $sql = 'SELECT UNIX_TIMESTAMP(created_at) FROM {workflow_events} WHERE workflow_id = :id AND step_index = :step'
                . " AND event = 'workflow_waiting' ORDER BY id DESC LIMIT 1";
            $since = query($sql, ['id' => $id, 'step' => $run['current_step']])->fetchColumn();
            $end = (int) ($since ?: time()) + (int) $step['expires_in'];
        }
        $title = $step['title'] ?? $step['name'] ?? $run['current_step'];
        $expired = $end !== null && $end <= time() ? ['title' => $title, 'at' => gmdate('Y-m-d H:i:s', $end)] : null;
    }
    if ($expired) {
        throw new StaleAnswer(
            "The wait '{$expired['title']}' of workflow #$id expired at {$expired['at']} UTC. This signal came too late, and was not used."
        );
    }
}

function declare_classes(): void
{
    /** Has no code of its own. The plugin reads its options as it reads any class's. */
    abstract class PythonHandler
    {
        const NAME = '', OPTIONS = [];

        public function config(): array
        {
            return static::OPTIONS;
        }

        /** For the workers of a pool, which do not claim through `RoutingQueue`. */
        protected function refuse(): never
        {
            $sql = 'UPDATE {jobs} SET queue = :queue, attempts = attempts - 1 WHERE id = :id AND handler = :name';
            query($sql, ['queue' => static::OPTIONS['queue'], 'id' => ExecutionContext::job_id(), 'name' => static::NAME]);
            throw new \RuntimeException(static::NAME . ' runs in Python, on the queue ' . static::OPTIONS['queue'] . '.');
        }
    }

    abstract class PythonJob extends PythonHandler implements Handler
    {
        public function handle(array $payload): void
        {
            $this->refuse();
        }
    }

    abstract class PythonStep extends PythonHandler implements Step
    {
        public function handle(array $state): array
        {
            $this->refuse();
        }
    }

    abstract class PythonHook extends PythonHandler implements
        Contracts\Compensation,
        Contracts\ForEachReducer,
        Contracts\RepeatCondition,
        Contracts\StateGuard
    {
        /** The position in each run's compensation stack that the plugin has got to. */
        private static array $reached = [];

        public function handle(mixed $subject, mixed $more = null): void
        {
            // The plugin does not tell a hook which run or callback it is called for. Its own arguments do.
            $callers = array_column(array_reverse(debug_backtrace(0, 3)), 'args', 'function');
            if ($subject instanceof Batch) {
                call_python(static::NAME, $subject->id, ['callback' => $callers['fire_callback'][1]]);
            } elseif ($subject instanceof Job) {
                call_python(static::NAME, null, ['arguments' => [$subject->id, $more->getMessage()]]);
            } elseif (isset($callers['run_compensations'])) {
                [$id, $state, $cause] = $callers['run_compensations'];
                $left = array_slice($state['_compensation_stack'], 0, self::$reached[$id] ?? null);
                self::$reached[$id] = max(array_keys(array_map(fn ($entry) => $entry['handler'], $left), static::NAME, true));
                call_python(static::NAME, $id, ['cause' => $cause, 'mark' => (string) self::$reached[$id]]);
            } elseif (isset($callers['cancel'])) {
                call_python(static::NAME, $callers['cancel'][0], ['cause' => 'cancel', 'mark' => 'cancel']);
            } // A deadline hook is called before its run has failed. Python finds that one by itself.
        }

        public function reduce(array $state, array $for_each, array $payload = []): array
        {
            return $this->ask('output', $state, $for_each, $payload);
        }

        public function matches(array $state, array $payload = []): bool
        {
            return $this->ask('truth', $state, $payload);
        }

        public function allows(array $state, array $event_payload, string $event, array $payload = []): bool
        {
            return $this->ask('truth', $state, $event_payload, $event, $payload);
        }

        private function ask(string $wants, mixed ...$arguments): mixed
        {
            $answer = call_python(static::NAME, null, ['arguments' => $arguments, 'wants' => $wants]);
            return $answer['result'] ?? throw new \RuntimeException(
                $answer['error'] ?? 'No Python worker has answered the call of ' . static::NAME . '.'
            );
        }
    }

    /** The job by which Python asks about a class, or has it called as a hook. */
    final class Relay implements Handler
    {
        public function handle(array $payload): void
        {
            publish($class = $payload['class']);
            $arguments = match (true) {
                isset($payload['batch_id']) => [Queuety::find_batch($payload['batch_id'])],
                isset($payload['job_id']) => [Queuety::queue()->find($payload['job_id']), new \RuntimeException($payload['error'])],
                default => $payload['arguments'] ?? null,
            };
            if ($arguments === null) {
                return;
            }
            if (!class_exists($class) || !is_hook($class)) {
                throw new \RuntimeException("Not called: $class is no class that implements an interface of the plugin.");
            }
            try {
                (new $class())->handle(...array_values($arguments));
            } catch (\Throwable $error) {
                throw new \RuntimeException("The hook failed: {$error->getMessage()}", 0, $error);
            }
        }

        public function config(): array
        {
            return ['max_attempts' => 1];
        }
    }

    /** Batches, chains and schedules pass over config(), so their Python jobs get their options here. */
    final class RoutingQueue extends Queue
    {
        public function dispatch(mixed ...$job): int
        {
            return parent::dispatch(...self::routed($job));
        }

        public function batch(array $jobs): array
        {
            return parent::batch(array_map(self::routed(...), $jobs));
        }

        public function claim(string $queue = 'default'): ?Job
        {
            publish_now_and_then();
            while (($job = parent::claim($queue)) && ($options = python_options($job->handler))) {
                query('UPDATE {jobs} SET queue = :queue WHERE id = :id', ['queue' => $options['queue'], 'id' => $job->id]);
                $this->unclaim($job->id);
                if (strcasecmp($options['queue'], $queue) === 0) {
                    return null;
                }
            }
            return $job;
        }

        private static function routed(array $job): array
        {
            if (!is_string($job['handler'] ?? null) || !($options = python_options($job['handler']))) {
                return $job;
            }
            if (in_array(strtolower($job['queue'] ?? 'default'), ['default', ...SETTINGS['php_queues']], true)) {
                $job['queue'] = $options['queue'];
            }
            if (($job['priority'] ?? Priority::Low) === Priority::Low) {
                $job['priority'] = Priority::from($options['priority'] ?? 0);
            }
            $job['delay'] = ($job['delay'] ?? 0) ?: $options['delay'] ?? 0;
            $columns = ['max_attempts', 'cost_units', 'concurrency_group', 'concurrency_limit'];
            return $job + array_intersect_key($options, array_flip($columns));
        }
    }

    /** Stands in for a connection until a transaction begins on it, so that `$first` is called within that. */
    final class BeginningWith extends \PDO
    {
        public function __construct(private \PDO $db, private \Closure $first) {}

        public function beginTransaction(): bool
        {
            $this->db->beginTransaction();
            try {
                ($this->first)();
            } catch (\Throwable $error) {
                $this->db->rollBack();
                throw $error;
            }
            return true;
        }

        public function prepare(string $query, array $options = []): \PDOStatement|false
        {
            return $this->db->prepare($query, $options);
        }

        public function lastInsertId(?string $name = null): string|false
        {
            return $this->db->lastInsertId($name);
        }

        public function inTransaction(): bool
        {
            return $this->db->inTransaction();
        }

        public function commit(): bool
        {
            return $this->db->commit();
        }

        public function rollBack(): bool
        {
            return $this->db->rollBack();
        }
    }

    final class CheckedWorkflow extends Workflow
    {
        /** The check is in the plugin's own transaction, so a worker cannot end the wait between it and the signal. */
        public function handle_signal(int $workflow_id, string $signal_name, array $data = []): void
        {
            [$site, $slot] = [Queuety::connection(), new \ReflectionProperty(Connection::class, 'pdo')];
            $db = $site->pdo();
            $slot->setValue($site, new BeginningWith($db, function () use ($site, $slot, $db, $workflow_id, $signal_name) {
                $slot->setValue($site, $db);
                require_in_time($workflow_id, $signal_name);
            }));
            try {
                parent::handle_signal($workflow_id, $signal_name, $data);
            } finally {
                $slot->setValue($site, $db);
            }
        }

        /** The plugin would take a step of an unknown type for one that names no handler, and fail the run there. */
        public function dispatch_definition(array $definition, array $initial_state = [], array $dispatch_options = []): int
        {
            if (isset($definition['partition'])) {
                throw new \InvalidArgumentException('The plugin does not know partitions. Dispatch this workflow from Python.');
            }
            foreach ((array) ($definition['steps'] ?? []) as $index => $step) {
                $type = $step['type'] ?? 'single';
                if (is_string($type) && !in_array($type, SETTINGS['step_types'], true) && empty($step['class'])) {
                    throw new \InvalidArgumentException("Step $index has the unknown type '$type'. " . SETTINGS['type_advice']);
                }
            }
            return parent::dispatch_definition($definition, $initial_state, $dispatch_options);
        }
    }
}

/** Gives each Python handler's class its name. A class of the site's own keeps that name. */
function name_classes(): void
{
    $handlers = array_change_key_case(python_handlers());
    $load = function (string $name) use ($handlers, &$load): void {
        $make = $handlers[strtolower($name)] ?? null;
        $asker = $make ? debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS, 3)[2] ?? [] : [];
        // To other code, which may be testing for a plugin or an extension of that name, there is no such class.
        if (str_starts_with($asker['class'] ?? $asker['function'] ?? '', 'Queuety')) {
            $loaders = spl_autoload_functions();
            foreach (array_slice($loaders, array_search($load, $loaders, true) + 1) as $later) {
                class_exists($name, false) || $later($name);
            }
            class_exists($name, false) || interface_exists($name, false) || class_alias($make()::class, $name);
        }
    };
    spl_autoload_register($load);
    foreach (preg_grep('/[^\w\\\\\x80-\xff]/', array_keys($handlers)) as $name) {
        class_alias($handlers[$name]()::class, $name); // PHP asks no autoloader for a name such as `shop.score`.
    }
}

/** The plugin has no filter for its services, so they are made again from the same parts. */
function replace_services(): void
{
    $facade = new \ReflectionClass(Queuety::class);
    $replaced = new \SplObjectStorage();
    $subclasses = ['queue' => RoutingQueue::class, 'workflow' => CheckedWorkflow::class];
    foreach (['queue', 'workflow', 'scheduler', 'worker'] as $service) {
        if (!($old = $facade->getStaticPropertyValue($service))) {
            return;
        }
        $parts = [];
        foreach ((new \ReflectionMethod($old, '__construct'))->getParameters() as $parameter) {
            $part = $parameter->isPromoted()
                ? $parameter->getDeclaringClass()->getProperty($parameter->name)->getValue($old)
                : new ($parameter->getType()->getName())();
            $parts[] = $part && isset($replaced[$part]) ? $replaced[$part] : $part;
        }
        $facade->setStaticPropertyValue($service, $replaced[$old] = new ($subclasses[$service] ?? $old::class)(...$parts));
    }
}

add_action('plugins_loaded', function (): void {
    if (defined('QUEUETY_VERSION') && str_starts_with(QUEUETY_VERSION, '0.22.') && class_exists(Queuety::class)) {
        declare_classes();
        name_classes();
        add_action('plugins_loaded', replace_services(...), 11);
        if (defined('WP_CLI')) {
            add_action('wp_loaded', publish_now_and_then(...));
        }
    }
}, 0);

<?php
/**
 * As much of WordPress as the real plugin and examples/wordpress need. It has one post, and prints what is saved.
 *
 *     php wordpress.php WP_CONFIG ACTION [POST_ID]
 */

function add_action(string $name, callable $callback): void
{
    $GLOBALS['actions'][$name][] = $callback;
}

function do_action(string $name, ...$arguments): void
{
    foreach ($GLOBALS['actions'][$name] ?? [] as $callback) {
        $callback(...$arguments);
    }
}

function add_filter(): void {}
function register_activation_hook(): void {}
function register_deactivation_hook(): void {}

function plugin_dir_path(string $file): string
{
    return dirname($file) . '/';
}

function get_post_field(string $field, int $post_id): string
{
    return '<p>Durable workflows survive restarts. <em>Nothing</em> vanishes.</p>';
}

function wp_strip_all_tags(string $html): string
{
    return strip_tags($html);
}

function update_post_meta(int $post_id, string $key, $value): void
{
    echo json_encode([$post_id, $key, $value]);
}

spl_autoload_register(function (string $class): void {
    $file = getenv('QUEUETY_PHP') . '/src/' . strtr(substr($class, strlen('Queuety\\')), '\\', '/') . '.php';
    if (str_starts_with($class, 'Queuety\\') && is_file($file)) {
        require $file;
    }
});

date_default_timezone_set('UTC');
define('ABSPATH', dirname($argv[1]) . '/');
require $argv[1];
$wpdb = (object) ['prefix' => $table_prefix];
require getenv('QUEUETY_PHP') . '/queuety.php';
require __DIR__ . '/../../examples/wordpress/readability.php';
do_action('plugins_loaded');
do_action($argv[2], ...array_map('intval', array_slice($argv, 3)));

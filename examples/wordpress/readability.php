<?php
/**
 * Plugin Name: Readability
 * Description: Scores each published post. PHP loads the text and saves the score; Python works it out.
 * Requires Plugins: queuety
 */

namespace Readability;

use Queuety\Queuety;
use Queuety\Step;

// The Step interface exists only once Queuety has been loaded.
add_action( 'plugins_loaded', function () {
	final class LoadText implements Step {
		public function handle( array $state ): array {
			return array( 'text' => wp_strip_all_tags( get_post_field( 'post_content', $state['post_id'] ) ) );
		}

		public function config(): array {
			return array();
		}
	}

	final class SaveScore implements Step {
		public function handle( array $state ): array {
			update_post_meta( $state['post_id'], 'readability', $state['score'] );
			return array();
		}

		public function config(): array {
			return array();
		}
	}
} );

add_action( 'publish_post', function ( int $post_id ) {
	// Each step names its queue: PHP serves `default`, and only Python serves `python`.
	$steps = array(
		array( 'type' => 'single', 'name' => 'load', 'class' => LoadText::class, 'queue' => 'default' ),
		array( 'type' => 'single', 'name' => 'score', 'class' => 'readability.score', 'queue' => 'python' ),
		array( 'type' => 'single', 'name' => 'save', 'class' => SaveScore::class, 'queue' => 'default' ),
	);
	Queuety::dispatch_workflow_definition(
		array( 'name' => 'readability', 'steps' => $steps ),
		array( 'post_id' => $post_id )
	);
} );

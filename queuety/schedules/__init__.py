"""Schedules: jobs that are queued at an interval, or at the times of a cron expression."""

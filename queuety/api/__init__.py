"""The public interface behind `Queuety`: it checks what users pass, and calls the rules."""

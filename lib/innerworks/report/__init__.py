"""Tables, figures and the HTML page. Reads result files and never imports torch."""

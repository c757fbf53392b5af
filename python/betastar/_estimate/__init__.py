"""From a finite sample to statements about its population."""

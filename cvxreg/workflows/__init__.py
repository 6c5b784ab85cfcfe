"""The jobs that need both the engines and the certificate."""

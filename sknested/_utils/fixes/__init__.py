"""Every private scikit-learn name, and every branch on its version."""

"""The formats of single messages: native, J2735 and ODE JSON."""

"""What the driver hears: the local warnings and health, as sounds, a buzzer and a lamp."""

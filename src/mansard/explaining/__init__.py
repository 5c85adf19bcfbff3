"""What a network looks at when it names a class."""

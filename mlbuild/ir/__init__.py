"""What a model means, apart from any language, framework or device."""

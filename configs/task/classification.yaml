name: classification # one class for each object

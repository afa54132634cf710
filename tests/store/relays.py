class InProcess:
    """Calls the driver's porter with no Ray between, and notes what was asked of it."""

    def __init__(self, porter):
        self.porter, self.asked = porter, []

    def ask(self, method, *arguments):
        self.asked.append(method.__name__)
        return method(self.porter, *arguments)

"""The limits that several commands' numbers share. They lie well above real use, and catch a slip before any work."""

SEED = {"least": 0, "below": 2**31}
SEEDS = SEED | {"longest": 1000}
BATCH_SIZE = {"least": 1, "most": 1_000_000}
LEARNING_RATE = {"above": 0, "most": 1e30}
EPOCHS = {"above": 0, "most": 100_000}
DEVICES = {"least": 1, "most": 1024}
DUPE_FACTOR = {"least": 1, "most": 10_000}
# Steps between events, and caps. People type a huge number there to mean "never" or "all".
INTERVAL = {"least": 1, "most": 10**12}

MAX_STEPS = 2_000_000_000
MAX_LENGTH = 100_000  # tokens in an example
MAX_LIST = 1000  # folders, tasks, encoders or the like in one flag

"""Ranges of characters, to put between the brackets of a regular expression.

WordPiece and CMRC's scoring have ranges of their own, which their references fix.
"""

CHINESE = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
CHINESE_OR_JAPANESE = "\u3040-\u9fff"
WITHOUT_SPACES = "\u0e00-\u9fff"  # from Thai to Chinese

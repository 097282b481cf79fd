"""Pictures of trees and of their results. matplotlib is imported only to draw."""

"""Methods that compare rows with each other: distances, trees and outliers."""
